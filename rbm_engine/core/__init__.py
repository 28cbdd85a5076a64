"""The mathematics: units, the RBM, Gibbs sampling and log Z. Nothing here knows about files."""
