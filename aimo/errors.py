"""The failures that are explained to the user, without a traceback."""


class AimoError(Exception):
    """The run failed: no engine, no sandbox, no attempt that reached the model."""

    exit_status = 1


class UsageError(AimoError):
    """A setting or an input is wrong, and the message says which."""

    exit_status = 2
