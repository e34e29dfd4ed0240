"""a3c export"""

from pathlib import Path

from a3c.cli.parser import Parser, checked
from a3c.config import values
from a3c.errors import BadInput, printable
from a3c.storage import ensure_writable


def run(arguments: list[str], program: str | None) -> None:
    parser = Parser(
        program, "Write a model's greedy policy as ONNX, with its normalisation inside."
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .pt or .dat file")
    parser.add_argument(
        "--out",
        type=checked(values.path),
        metavar="FILE",
        help="(default: beside the model, as .onnx)",
    )
    parser.add_argument("--encoder", metavar="MODULE:CLASS", help="your encoder, if it has moved")
    parser.add_argument("--algo", metavar="MODULE:CLASS", help="your algorithm, if it has moved")
    flags = parser.read(arguments)

    from a3c.evaluation import load
    from a3c.models.export import export_onnx

    policy = load(flags.model, encoder=flags.encoder, algo=flags.algo)
    out = Path(flags.out or flags.model.with_suffix(".onnx"))
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise BadInput(f"--out takes a file name that ends in .onnx, not {out}")
    ensure_writable(out.parent, "--out")
    inputs = export_onnx(policy, out)
    print(f"Wrote {printable(out)}. Its inputs:")
    for name, example in inputs.items():
        shape = ", ".join(["batch", *map(str, example.shape[1:])])
        print(f"  {printable(name)}  {str(example.dtype).removeprefix('torch.')} [{shape}]")
