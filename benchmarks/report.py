"""Times a joined report of 3 models x 3 tasks x 2,000 items, and one of 12,578 scored replies.

    python benchmarks/report.py

The runs are synthetic. Each report is made by a fresh process, so its imports count.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import synthetic

TASKS, ITEMS = ("vqav2", "gqa", "pope"), 2000
PUBLISH = """
import resource, sys
from pathlib import Path
from harness.plugin.registry import Registry
from harness.report import publish
output, *folders = map(Path, sys.argv[1:])
publish(folders, output, Registry())
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def measure(label: str, folders: list[Path], output: Path) -> None:
    replies = sum((run / "records.jsonl").read_bytes().count(b"\n") for run in folders)
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", PUBLISH, output, *folders])
    seconds, page = time.perf_counter() - start, (output / "report.html").stat().st_size
    print(
        f"{label}: {replies:,} replies, {seconds:.1f} s, "
        f"peak {int(peak) / 1e6:.2f} GB, page {page / 1e6:.1f} MB"
    )


def main(root: Path) -> None:
    studies = [root / name for name in ("first", "second", "third")]
    for seed, folder in enumerate(studies):
        synthetic.write_study(folder, TASKS, ITEMS, layers=32, model=folder.name, seed=seed)
    photos = [item["photo"] for item in synthetic.study_items(TASKS, ITEMS)]
    synthetic.write_thumbnails(studies[0], photos, noise=40)
    items = [synthetic.item(n, [f"thing {n % 1500}"], f"photo-{n % 398}") for n in range(12578)]
    replies = [synthetic.reply(item, f"Thing {n % 1000}") for n, item in enumerate(items)]
    measure("scored file", [synthetic.write_run(root / "score", items, replies)], root / "score")
    measure("one study", studies[:1], root / "one")
    measure("three studies", studies, root / "joined")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
