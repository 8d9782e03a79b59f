"""A benchmark's results as a Markdown table."""

import statistics


def print_table(rows, first_heading="Table"):
    """`rows` maps names to {heading: number}. Ratios, whose heading has "over", get a mean."""
    headings = list(max(rows.values(), key=len))
    means = {
        heading: statistics.geometric_mean(row[heading] for row in rows.values() if heading in row)
        for heading in headings
        if "over" in heading.lower()
    }
    print(f"\n| {first_heading} | {' | '.join(headings)} |\n" + "|---" * (len(headings) + 1) + "|")
    for name, row in {**rows, "**Geometric mean**": means}.items():
        cells = [
            "" if heading not in row else format(row[heading], ".3f" if heading in means else ".5g")
            for heading in headings
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
