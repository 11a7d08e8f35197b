"""The versions of PyTorch that `from_torch` works with. It relies on private parts of TorchScript
and torch.export, which change between releases, so these are only those that are tested."""

from importlib import import_module

# The first that works, and the first after it that is not known to. pyproject.toml has them too.
FIRST, END = (2, 16), (2, 17)
REQUIREMENT = "torch>={}.{},<{}.{}".format(*FIRST, *END)


def require_torch() -> None:
    needs, cure = f"baton.from_torch needs {REQUIREMENT}", f"run `pip install '{REQUIREMENT}'`"
    try:
        version = str(import_module("torch").__version__)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(f"{needs}, which is missing; {cure}", name="torch") from None
    if not FIRST <= tuple(map(int, version.split(".")[:2])) < END:
        raise ImportError(f"{needs}, but this is torch {version}; {cure}", name="torch")
