# How the writer feels, how strongly, and why. For reviews, comments and survey answers.
format: 1
description: Sentiment, a negativity score and a short summary of each row.

# Kept short and plain, so that the embedded model can follow it too.
prompt: |
  You judge the sentiment of customer reviews. A review is positive if the writer is mostly pleased,
  and negative if the writer is mostly disappointed. It is neutral only if it leans neither way.

  {row_json}

expected_json:
  sentiment_label:
    type: enum
    values: [positive, neutral, negative]
  negativity_score:
    type: number
    min: 0
    max: 1
    description: 0 to 0.3 if positive, 0.7 to 1 if negative, in between if neutral.
  summary:
    type: string
    max_length: 240
    description: The main point, in under 12 words of English.
