"""Prints the tables of docs/accuracy.md."""

import argparse
from pathlib import Path

from benchmarks.accuracy import independent, picture, series
from benchmarks.accuracy.ablation import ablation
from benchmarks.accuracy.tables import replace_table

DOCS = Path(__file__).parents[2] / "docs"
QUICK = (
    series.defaults,
    series.halves,
    series.modes,
    series.sensitivity,
    independent.tabular,
    independent.skab,
)
TABLES = {make.__name__: make for make in (*QUICK, ablation, independent.peers)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="holds services/, series/, tabular/ and skab/"
    )
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="the last two are slow")
    parser.add_argument("--write", action="store_true", help="put the tables and the picture in the docs too")
    arguments, page = parser.parse_args(), DOCS / "accuracy.md"
    for name in arguments.only:
        try:
            table = TABLES[name](arguments.data)
        except FileNotFoundError as error:
            parser.exit(1, f"{error} docs/accuracy.md says what the data folder holds.\n")
        print(f"<!-- {name} -->\n\n{table}", flush=True)
        if arguments.write:
            page.write_text(replace_table(page.read_text("utf-8"), name, table), "utf-8")
            if name == "sensitivity":
                (DOCS / "images" / "accuracy.svg").write_text(picture.draw(series.curve(arguments.data)))


if __name__ == "__main__":
    main()
