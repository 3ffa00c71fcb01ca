from dataclasses import replace

import pytest

import nnconv
from nnconv.cli import main
from nnconv.deploy.project import ASSET, write_project
from tests.conftest import need_program
from tests.deploy.tools import HERE, STRICT, succeed
from tests.program import samples


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_program_replaces_ours_and_keeps_the_users_edits(tmp_path):
    write_project(samples.dense(), tmp_path)
    (tmp_path / "run.c").write_text("mine")
    for _ in range(2):
        assert write_project(samples.running_total(), tmp_path) == ["run.c"]
    assert (tmp_path / "run.c").read_text() == "mine"
    assert nnconv.load(tmp_path / ASSET).states


@pytest.mark.parametrize("ours_before", [True, False])
def test_an_edit_that_would_be_lost_stops_everything(tmp_path, capsys, ours_before):
    folder, name = tmp_path / "project", "model.h" if ours_before else "CMakeLists.txt"
    write_project(samples.dense(), folder) if ours_before else folder.mkdir()
    (folder / name).write_text("mine")
    before = contents(folder)
    samples.running_total().save(tmp_path / "m.nnapi")
    arguments = ["deploy", str(tmp_path / "m.nnapi"), "--project", str(folder)]
    with pytest.raises(SystemExit, match="1"):
        main(arguments)
    assert f"would be lost: {name}" in capsys.readouterr().err
    assert contents(folder) == before
    with pytest.raises(SystemExit, match="0"):
        main([*arguments, "--force"])
    assert (folder / name).read_text() != "mine"
    assert (folder / ASSET).read_bytes() == (tmp_path / "m.nnapi").read_bytes()


def test_a_file_in_the_place_of_the_folder(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(nnconv.ExecutionError, match="cannot write"):
        write_project(samples.dense(), tmp_path / "taken")
    assert (tmp_path / "taken").read_text() == "mine"


def test_the_header_keeps_names_as_text_and_apart(tmp_path):
    program = samples.everything()
    names = samples.AWKWARD_NAME, "日本", "a:0", "A_0"
    inputs = tuple(
        replace(port, name=name) for port, name in zip(program.inputs, names, strict=True)
    )
    write_project(replace(program, inputs=inputs), tmp_path)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\n'
        "int main(void) {\n"
        "    MODEL_OUTPUT_TOTAL_ELEMENT total[MODEL_OUTPUT_TOTAL_COUNT];\n"
        "    int shape[] = MODEL_INPUT_A_0_SHAPE;\n"
        '    printf("%s|%s|", MODEL_INPUT_A_S_U000A_X_NAME, MODEL_INPUT_1_NAME);\n'
        '    printf("%s|", MODEL_INPUT_A_0_3_NAME);\n'
        '    printf("%zu %d %g", sizeof total, shape[3], MODEL_INPUT_A_0_3_SCALE);\n'
        "    return MODEL_OUTPUT_SAME_TYPE != NNCONV_INT8;\n"
        "}\n"
    )
    succeed(need_program("cc"), *STRICT, tmp_path / "main.c", "-o", tmp_path / "main")
    assert succeed(tmp_path / "main") == f"{samples.AWKWARD_NAME}|日本|A_0|16 3 0.5"


def test_the_example_in_the_manual(project, host_library, tmp_path, monkeypatch):
    program = samples.dense(name="image")
    program = replace(program, outputs=(replace(program.outputs[0], name="probabilities"),))
    write_project(program, tmp_path)
    manual = (HERE.parents[1] / "docs" / "deploying.md").read_text()
    (tmp_path / "main.c").write_text(manual.split("```c\n")[1].split("```")[0])
    loader = project / "build" / "libnnconv.a"
    succeed("cc", *STRICT, tmp_path / "main.c", loader, "-ldl", "-o", tmp_path / "main")
    monkeypatch.chdir(tmp_path / "assets")
    assert succeed(tmp_path / "main", LD_LIBRARY_PATH=host_library.parent) == "0\n"


def test_it_builds_with_a_toolchain_file_and_without_jni(tmp_path):
    cmake, compiler = need_program("cmake"), need_program("aarch64-linux-gnu-gcc")
    write_project(samples.dense(), tmp_path)
    toolchain, build = tmp_path / "arm.cmake", tmp_path / "build"
    toolchain.write_text(f"set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_C_COMPILER {compiler})\n")
    succeed(
        cmake,
        "-S",
        tmp_path,
        "-B",
        build,
        f"-DCMAKE_TOOLCHAIN_FILE={toolchain}",
        "-DCMAKE_BUILD_TYPE=Debug",
    )
    succeed(cmake, "--build", build)
    assert "AArch64" in succeed("aarch64-linux-gnu-readelf", "-h", build / "nnconv-run")
    assert not list(build.glob("*jni*"))
