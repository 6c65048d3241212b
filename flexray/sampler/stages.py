"""The stages of a run."""

from enum import StrEnum

__all__ = ["Stage"]


class Stage(StrEnum):
    """What one step of the sampler does. The values are stored in checkpoints."""

    SURVEY = "survey"  # draw from the prior
    SEARCH = "search"  # begin or advance local optimizations
    LAPLACE = "laplace"  # draw from the Laplace approximations at the optima
    INITIALIZE = "initialize"  # extend the first training set, as the strategy specifies
    FIT = "fit"  # begin a cycle with a proposal that is fitted to weighted points
    TRAIN = "train"  # begin a cycle with a new network
    REUSE = "reuse"  # begin a cycle with the Laplace approximations, if they are more efficient than the network
    EXPLORE = "explore"  # test the network outside the posterior's bulk
    SAMPLE = "sample"  # draw from the posterior's proposal
    WAIT = "wait"  # collect the prefetched points
    FINISH = "finish"
