# How the writer feels, how strongly, and why. For reviews, comments and survey answers.
format: 1
description: Only the sentiment of each row.

prompt: |
  You judge the sentiment of customer feedback.

  {row_json}

expected_json:
  sentiment_label:
    type: enum
    values: [positive, neutral, negative]
