"""`nnconv convert`."""

from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnconv.cli import flags, values
from nnconv.cli.loading import check_outputs
from nnconv.cli.terminal import print_json, print_text, progress_line, tell
from nnconv.ir.collector import collector_paused

if TYPE_CHECKING:
    from nnconv.data.samples import SampleFiles
    from nnconv.program.model import Program

_SUFFIX = ".nnapi"
_VERIFIED_SAMPLES = 16


def convert(
    models: Annotated[
        list[Path],
        typer.Argument(
            metavar="MODEL...",
            help="An .onnx, .ort, .tflite or .task file. Several, each also as NAME=FILE, become "
            "the entries of one program.",
        ),
    ],
    out: Annotated[
        Path | None,
        flags.output_file("-o", "--out", help="The file to write: by default, MODEL's, as .nnapi."),
    ] = None,
    api_level: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The app's minSdk: 27 and up. By default the driver's, or else 29."
        ),
    ] = None,
    drivers: Annotated[
        list[str] | None,
        flags.repeated(
            "--driver",
            metavar="NAME|PATH",
            help="A driver that must take every operation; see `nnconv drivers`.",
        ),
    ] = None,
    allow_cpu: Annotated[
        bool, typer.Option("--allow-cpu", help="Leave to the CPU what the driver cannot take.")
    ] = False,
    input_shapes: flags.InputShapes = None,
    dims: flags.Dims = None,
    constants: flags.Constants = None,
    inputs: flags.CutInputs = None,
    outputs: flags.CutOutputs = None,
    states: flags.States = None,
    signature: flags.Signature = None,
    member: flags.Member = None,
    bounds: flags.Bounds = None,
    quantize: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE",
            help="uint8 or int8, with --calibration; float16; or int8-weights, which narrows only "
            "the file.",
        ),
    ] = None,
    calibration: Annotated[
        list[str] | None,
        flags.repeated(
            metavar="[NAME=]PATH", help="Typical inputs: an .npz, or a folder of .npy or images."
        ),
    ] = None,
    keep_float: Annotated[
        list[str] | None,
        flags.repeated(metavar="PATTERN", help="Leave the layers named so unquantized: 'head*'."),
    ] = None,
    range_method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="How ranges are calibrated: least-error (the default), min-max or percentile.",
        ),
    ] = None,
    no_equalize: Annotated[
        bool, typer.Option("--no-equalize", help="Quantize without a gain for each channel.")
    ] = False,
    error_budget: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Keep layers in float until each output's RMS error is within this share of its "
            "RMS, such as 0.02.",
        ),
    ] = None,
    no_float: Annotated[
        bool, typer.Option("--no-float", help="Refuse a quantized program with any float in it.")
    ] = False,
    quantized_inputs: Annotated[
        bool, typer.Option("--quantized-inputs", help="Take 8-bit codes in place of floats.")
    ] = False,
    quantized_outputs: Annotated[
        bool, typer.Option("--quantized-outputs", help="Give 8-bit codes in place of floats.")
    ] = False,
    camera: Annotated[
        bool,
        typer.Option("--camera", help="Take NHWC uint8 RGB pixels, and normalize them inside."),
    ] = False,
    mean: flags.Mean = None,
    std: flags.Std = None,
    bgr: flags.Bgr = False,
    rename_outputs: Annotated[
        list[str] | None,
        flags.repeated("--rename-output", metavar="OLD=NEW", help="Rename an output."),
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Carry these class names: one on a line, or as JSON or CSV."
        ),
    ] = None,
    metadata: Annotated[
        list[str] | None, flags.repeated(metavar="NAME=FILE", help="Carry a file in the program.")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Write the file only if it agrees with the model.")
    ] = False,
    tolerance: flags.Tolerance = None,
    dump_ir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the graph after each pass, and the time of each."),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Convert an ONNX or TFLite model to a .nnapi program.

    It takes the whole model, or names every node in the way and what to change.
    """
    out, outputs = _file_among(out, outputs or [])
    named = values.models_by_entry(models, out)
    model = next(iter(named.values()))
    source = named if len(models) > 1 else model
    options = values.source_options(
        model, input_shapes, dims, constants, inputs, outputs, states, signature, member, bounds
    )
    carried = values.by_name("--metadata", metadata, Path, "vocabulary=vocab.txt")
    renamed = values.name_pairs("--rename-output", rename_outputs)
    if (mean or std or bgr) and not (camera or calibration):
        raise values.wrong("--mean, --std, --bgr", "they need --camera, or images as --calibration")
    from nnconv.data.samples import SampleFiles
    from nnconv.frontends.detect import detect_format

    normalization = values.normalization(mean, std, bgr)
    detect_format(model)
    out = _destination(model, out)
    check_outputs(
        [out],
        [
            *named.values(),
            labels,
            *(drivers or []),
            *carried.values(),
            *(constants or []),
            *(calibration or []),
        ],
    )
    files = SampleFiles(calibration, normalization) if calibration else None
    with collector_paused():  # importing the compiler makes many objects, and no garbage
        from nnconv import conversion
        from nnconv.reports.overview import overview_text
        from nnconv.reports.risks import driver_risks

    options |= values.given(
        driver=drivers or None,
        allow_cpu=allow_cpu or None,
        quantize=quantize and quantize.lower(),
        calibration=files,
        keep_float=keep_float,
        range_method=range_method,
        equalize=False if no_equalize else None,
        error_budget=error_budget,
        allow_float=False if no_float else None,
        quantized_inputs=quantized_inputs or None,
        quantized_outputs=quantized_outputs or None,
        rename_outputs=renamed or None,
        labels=labels,
        dump_ir=dump_ir,
        metadata={name: path.read_bytes() for name, path in carried.items()} or None,
    )
    if camera:
        options |= {"camera": True, **asdict(normalization)}
    report = None
    with progress_line() as progress:
        program = conversion.convert(source, api_level=api_level, progress=progress, **options)
        if verify or tolerance is not None:
            from nnconv import verification

            typical = _typical_inputs(files, program) if files else None
            report = verification.verify(
                source, program, typical, tolerance=tolerance, progress=progress
            )
    passed = report is None or report.ok
    if passed:
        program.save(out)
    summary = program.summary()
    if as_json:
        verified = {"verify": report.summary()} if report is not None else {}
        risks = [risk._asdict() for risk in driver_risks(program)]
        file = str(out) if passed else None
        print_json({"file": file, **summary, "driver_risks": risks, **verified})
    else:
        print_text(overview_text(program, summary) + ("" if report is None else f"\n\n{report}"))
    if report is not None and report.inconclusive:
        tell("to use your own inputs, convert without --verify; then `nnconv verify --input`")
    tell(f"wrote {out}" if passed else f"error: {out} was not written; --verify stood in the way")
    raise typer.Exit(0 if passed else 1)


def _file_among(out: Path | None, outputs: list[str]) -> tuple[Path | None, list[str]]:
    """`--output` names a tensor, but `--output model.nnapi` can only mean the file."""
    files = [name for name in outputs if name.lower().endswith(_SUFFIX)]
    if out is None and len(files) == 1:
        return Path(files[0]), [name for name in outputs if name not in files]
    return out, outputs


def _destination(model: Path, out: Path | None) -> Path:
    stem = model.stem if model.suffix.lower() in (".onnx", ".tflite") else model.name
    if out is None:
        return model.with_name(stem + _SUFFIX)
    return out / (stem + _SUFFIX) if out.is_dir() else out


def _typical_inputs(files: "SampleFiles", program: "Program") -> Any:
    """The first of the calibration samples, as the program takes them."""
    from nnconv.verification.samples import as_program_inputs

    if not program.others:
        return islice(as_program_inputs(files, program), _VERIFIED_SAMPLES)
    entries = program.entries.items()
    return {name: _typical_inputs(files.of_entry(name), entry) for name, entry in entries}
