# Just the label: the quickest and cheapest preset. `sentiment` adds a score and a summary.
format: 1
description: Only the sentiment of each row.

prompt: |
  You judge the sentiment of customer reviews. A review is positive if the writer is mostly pleased,
  and negative if the writer is mostly disappointed. It is neutral only if it leans neither way.

  {row_json}

expected_json:
  sentiment_label:
    type: enum
    values: [positive, neutral, negative]
