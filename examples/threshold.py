"""Plots a score against length, and picks the threshold that keeps a share of the tokens.

    python examples/threshold.py my_project edu score --keep 0.3

The corpus must be built. The plot needs matplotlib.
"""

import argparse

from matplotlib.figure import Figure

from dataprep_assets.tables import documents


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project")
    parser.add_argument("corpus")
    parser.add_argument("field", help="a field with a number, such as score or meta.quality")
    parser.add_argument("--keep", type=float, default=0.3, help="the least share of tokens to keep")
    parser.add_argument("--files", nargs="+", help="look only at these files of a large corpus")
    parser.add_argument("--plot", default="threshold.png")
    arguments = parser.parse_args()
    field = arguments.field

    table = documents(arguments.project, arguments.corpus, files=arguments.files, fields=[field])
    # For each score, this is the share of all tokens in the documents that reach it.
    by_score = table.groupby(field)["tokens"].sum().sort_index(ascending=False)
    shares = by_score.cumsum() / table["tokens"].sum()
    at = min(shares.searchsorted(arguments.keep), len(shares) - 1)
    threshold = shares.index.to_numpy()[at]

    scored = table.dropna(subset=[field])
    axes = Figure(layout="constrained").subplots()
    axes.hexbin(scored["tokens"], scored[field], xscale="log", bins="log", gridsize=50, mincnt=1)
    axes.axhline(threshold, color="red")
    axes.set(xlabel="tokens in the document", ylabel=field, title=arguments.corpus)
    axes.figure.savefig(arguments.plot)

    kept = (scored[field] >= threshold).sum()
    print(f"This keeps {kept:,} of {len(table):,} documents, and {shares.iloc[at]:.1%} of tokens.")
    print(f"where: {field} >= {str(threshold).removesuffix('.0')}")


if __name__ == "__main__":
    main()
