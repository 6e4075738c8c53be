def printable(text: str) -> str:
    """With escapes for control and text-direction characters, so that a file's names are safe to show."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
