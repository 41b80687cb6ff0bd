"""A model as ONNX. Opening an export imports neither torch nor Ray."""

from typing import TYPE_CHECKING

from seqrec import storage
from seqrec.errors import extra
from seqrec.storage import PathLike

if TYPE_CHECKING:
    from seqrec.exporting.exported import Exported


def export(run: PathLike, out: PathLike) -> "Exported":
    """Write a run's model to the folder `out` as ONNX, with its vocabulary, and open that."""
    from seqrec.api.recommend import load

    with extra("onnx"):
        import onnxscript  # noqa: F401  # torch would ask for it only halfway

        from seqrec.exporting.export import write_export

    bundle = load(run).bundle
    bundle.ranker.model.cpu()
    write_export(bundle, storage.resolve(out))
    return load_export(out)


def load_export(folder: PathLike, threads: int = 1) -> "Exported":
    """Verify and open what `export` wrote, to `recommend` without torch or Ray."""
    with extra("onnx"):
        from seqrec.exporting.exported import Exported

    return Exported(folder, threads)
