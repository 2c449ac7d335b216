# How the writer feels, how strongly, and why. For reviews, comments and survey answers.
format: 1
description: Sentiment, a negativity score and a one-sentence summary of each row.

prompt: |
  You judge the sentiment of customer feedback.

  {row_json}

expected_json:
  sentiment_label:
    type: enum
    values: [positive, neutral, negative]
  negativity_score:
    type: number
    min: 0
    max: 1
  summary:
    type: string
    max_length: 240
