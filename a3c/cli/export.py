"""a3c export"""

import sys
from pathlib import Path

from a3c.cli.parser import Parser, checked
from a3c.config import values
from a3c.errors import BadInput, printable
from a3c.storage import ensure_writable

_EXTRAS = {"probabilities": "of the discrete actions", "value": "the expected discounted reward"}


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
    parser.add_argument(
        "--mask", action="store_true", help="add the input action_mask, true where legal"
    )
    for name, help in _EXTRAS.items():
        parser.add_argument(f"--{name}", action="store_true", help=f"add the output {name}, {help}")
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
    inputs = export_onnx(policy, out, flags.mask, [x for x in _EXTRAS if getattr(flags, x)])
    print(f"Wrote {printable(out)}. Its inputs:")
    for name, example in inputs.items():
        shape = ", ".join(["batch", *map(str, example.shape[1:])])
        print(f"  {printable(name)}  {str(example.dtype).removeprefix('torch.')} [{shape}]")
    if policy.task.mask not in (None, "observation") and not flags.mask:
        print(
            "Warning: the model was trained with action masks. This graph takes none, so it may "
            "choose an illegal action; export it with --mask.",
            file=sys.stderr,
        )
