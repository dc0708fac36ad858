"""Maximum-likelihood estimation: from a Problem to a Solution."""
