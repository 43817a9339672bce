"""`autoencoder`: the relay autoencoder of Gupta, Sellathurai and Ratnarajah."""
