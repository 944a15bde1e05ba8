"""Lays each manifest out as plain files, under Kustomize and as a chart, and writes advice into it. See bench/write."""

import difflib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

RESOURCE_LINE = re.compile(r"[-+]\s*(resources|requests|limits|cpu|memory):")
Object = dict[str, Any]


def run(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


def objects_of(text: str) -> list[Object]:
    lines = run("kubectl", "create", "--dry-run=client", "--filename=-", "--output=jsonpath={@}{'\\n'}", given=text)
    return [json.loads(line) for line in lines.splitlines()]


def containers_of(objects: list[Object]) -> Iterator[tuple[str, Object]]:
    for found in objects:
        if found["kind"] == "Deployment":
            for container in found["spec"]["template"]["spec"]["containers"]:
                yield "{namespace}/{name}/".format(**found["metadata"]) + container["name"], container


def plain(manifest: Path, folder: Path) -> list[str | Path]:
    return ["cat", shutil.copyfile(manifest, folder / "all.yaml")]


def kustomize(manifest: Path, folder: Path) -> list[str | Path]:
    for name, resource in ("base", "all.yaml"), ("overlay", "../base"):
        (folder / name).mkdir()
        (folder / name / "kustomization.yaml").write_text(f"resources:\n- {resource}\n")
    plain(manifest, folder / "base")
    return ["kubectl", "kustomize", folder / "overlay"]


def chart(manifest: Path, folder: Path) -> list[str | Path]:
    """Its keys are numbered, so that only rendering can tell which is whose."""
    objects, values = objects_of(manifest.read_text()), ""
    for number, (_, container) in enumerate(containers_of(objects)):
        sizes = container.get("resources", {})
        values += f"part{number}:\n  resources:{'' if sizes else ' {}'}\n"
        for kind, amounts in sizes.items():
            values += f"    {kind}:\n" + "".join(f"      {name}: {amount}\n" for name, amount in amounts.items())
        container["resources"] = f"@{{{{ toJson .Values.part{number}.resources }}}}@"

    (folder / "templates").mkdir()
    for number, found in enumerate(objects):
        (folder / f"templates/{number}.yaml").write_text(json.dumps(found).replace('"@{{', "{{").replace('}}@"', "}}"))
    (folder / "Chart.yaml").write_text("apiVersion: v2\nname: all\nversion: 1.0.0\n")
    (folder / "values.yaml").write_text(values)
    return ["helm", "template", folder]


def lines_of(folder: Path) -> list[str]:
    return [line for file in sorted(folder.rglob("*.yaml")) for line in file.read_text().splitlines()]


def measure(trimtab: str, manifest: Path, lay_out: Callable[[Path, Path], list[str | Path]], work: Path) -> bool:
    names = [name for name, _ in containers_of(objects_of(manifest.read_text()))]
    for file, cell in ("cpu.csv", "20m"), ("memory.csv", "20Mi"):
        rows = "".join(f"{hour * 3600}{f',{cell}' * len(names)}\n" for hour in range(8 * 24))
        (work / file).write_text(f"time,{','.join(names)}\n{rows}")
    folder = work / "repository"
    folder.mkdir()
    build, before = lay_out(manifest, folder), lines_of(folder)

    advise = [trimtab, "advise", f"--cpu={work}/cpu.csv", f"--memory={work}/memory.csv", f"--write={folder}", "-ojson"]
    changed, again = (json.loads(run(*advise))["write"]["changed"] for _ in range(2))
    built = run(*build)
    run("kubectl", "apply", "--dry-run=server", "--filename=-", given=built)
    sized = sum(it.get("resources", {}).get("requests", {}).get("cpu") == "37m" for _, it in containers_of(objects_of(built)))
    diff = list(difflib.unified_diff(before, lines_of(folder), n=0))[2:]
    others = [line for line in diff if line[0] in "+-" and not RESOURCE_LINE.match(line)]

    print(
        f"{manifest.name}, {lay_out.__name__}: admitted, {sized} of {len(names)} sized, "
        f"{len(others)} other lines changed, {len(again)} changes in a second run"
    )
    return len(changed) == sized == len(names) and not others and not again


def main() -> None:
    results = []
    for manifest in sys.argv[2:]:
        for lay_out in plain, kustomize, chart:
            with tempfile.TemporaryDirectory() as work:
                results.append(measure(sys.argv[1], Path(manifest), lay_out, Path(work)))
    sys.exit(0 if all(results) else 1)


main()
