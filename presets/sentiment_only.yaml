# Just the label: the quickest and cheapest preset. `sentiment` adds a score and a summary.
format: 1
description: Only the sentiment of each row.

prompt: |
  You judge the sentiment of customer reviews. A review is positive if the writer is pleased or
  praises something, and negative if the writer is disappointed or complains. It is neutral only if
  it gives no opinion at all.

  {row_json}

expected_json:
  sentiment_label:
    type: enum
    values: [positive, neutral, negative]
