"""An input error that says where it lies, so that a reader can name the file and the row."""

from safelfd.errors import InputError


class Fault(InputError):
    """`part` is "transitions", "features", "start" or "policy". An index of −1 does not apply."""

    def __init__(
        self, message: str, part: str = "", state: int = -1, action: int = -1, step: int = 0
    ) -> None:
        super().__init__(message)
        self.part, self.state, self.action, self.step = part, state, action, step
