"""What the engine raises. Every message is written for the user: the cause, then the remedy."""


class EngineError(ValueError):
    """An argument cannot be used."""


class InvalidInputError(EngineError):
    """The input is malformed or ambiguous."""


class NoDigitError(InvalidInputError):
    """A picture has no writing in it."""


class LimitError(EngineError):
    """The input is past a configured limit."""


class UnsupportedError(EngineError):
    """The operation is not defined for this kind of model or data."""


class DivergedError(EngineError):
    """Training blew up."""


class ModelFileError(EngineError):
    """A model file is damaged, foreign or from a newer release."""


class CheckpointError(EngineError):
    """A checkpoint is damaged, or belongs to another run."""


class StoppedError(Exception):
    """What `Limits.reserve` raises to stop work for a reason that is no fault of its input."""
