"""What the chat back end says to the model, where a server or a template needs words."""

FENCES = (
    "To use Python, write the code in a ```python block; its output follows in an ```output block."
)

CALLS = (
    "Never calculate by hand or run code in your head. As soon as you know what to compute, call "
    "the python tool, and wait for its output before you answer."
)

NOT_FINISHED = "The cell was stopped before it finished."

BEGIN_REPLY = "Think no further. Give your reply now, and begin it with exactly this: {text}"

REPLY_NOW = "Think no further. Give your reply now."

BEGIN_CODE = "Reply with one ```python block, and nothing else."

GO_ON = "Go on from there."

BAD_ARGUMENTS = 'Error: that call could not be read. Its arguments must be JSON: {"code": "..."}.'
