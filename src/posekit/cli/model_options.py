"""Options shared by the commands that run a model. Each defaults to None and goes to `load` as it is."""

from typing import Annotated

import typer

RuntimeOption = Annotated[
    str | None,
    typer.Option("--runtime", metavar="NAME", help="onnxruntime, openvino or torch. [default: the fastest]"),
]
DeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="NAME",
        help="cpu, mps, cuda or cuda:N. [default: the CPU for an .onnx file, the best for a checkpoint]",
    ),
]
ThreadsOption = Annotated[
    int | None,
    typer.Option(
        "--threads", metavar="N", min=1, help="CPU threads for the network. [default: one per core]"
    ),
]
TrustOption = Annotated[
    list[str] | None,
    typer.Option("--trust", metavar="PACKAGE", help="Let the model import this plug-in package. Repeatable."),
]
