# How the writer feels, how strongly, and why. For reviews, comments and survey answers.
format: 1
description: Sentiment, a negativity score and a one-sentence summary of each row.

# Kept short and plain, so that the embedded model can follow it too.
prompt: |
  You judge the sentiment of customer reviews. A review is positive if the writer is pleased or
  praises something, and negative if the writer is disappointed or complains. It is neutral only if
  it gives no opinion at all.

  {row_json}

expected_json:
  sentiment_label:
    type: enum
    values: [positive, neutral, negative]
  negativity_score:
    type: number
    min: 0
    max: 1
    description: 0 for a positive review, 0.5 for a neutral one, up to 1 for a very negative one.
  summary:
    type: string
    max_length: 240
    description: What the writer says, in one short English sentence.
