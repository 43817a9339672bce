"""Arrays of numbers from the files that people have."""

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".csv", ".tsv", ".txt", ".dat", ".mod")
