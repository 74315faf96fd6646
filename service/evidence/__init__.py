"""Whether a model deserves money: the verdict, and the experiments that feed it."""
