"""The trained codes that ship inside the package."""

from pathlib import Path

FOLDER = Path(__file__).parents[1] / "catalogue"


def catalogue() -> dict[str, Path]:
    """Each code's model file, by name."""
    return {path.stem: path for path in sorted(FOLDER.glob("[!.]*.safetensors"))}
