"""Each task in glmkit and in its peers. Libraries are imported inside a tool, since no environment has them all."""
