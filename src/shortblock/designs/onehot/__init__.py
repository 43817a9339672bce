"""`onehot`: the autoencoder of O'Shea and Hoydis."""
