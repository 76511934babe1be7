"""Prints a Markdown table row by row, as its figures come in."""


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))
