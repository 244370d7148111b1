"""The error that users see, and its wording."""


class OncoDLError(Exception):
    """A refusal. Its message says what is wrong and what to do, and is shown as it stands."""


def plain_message(error: BaseException) -> str:
    if isinstance(error, OncoDLError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f'This needs the package {error.name}. Install OncoDL\'s train extra: pip install ".[train]"'
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"Unexpected {type(error).__name__}: {error}"
