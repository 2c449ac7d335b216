# One answer for a whole group of rows, such as a product, a store or a month. Use with group_by.
# It asks for no counts or percentages, which models get wrong: result.shares() gives those.
format: 1
description: The themes, overall sentiment, a suggested action and quotes for each group of rows.
for_groups: true

prompt: |
  You summarise a set of customer feedback for the manager who can act on it. Read every row, and
  report only what the rows say. Put what many writers say before what one says, but never leave
  out a report of danger or dishonesty. Give no counts or percentages. Write in English, but
  leave quotes in their own language.

  {row_json}

expected_json:
  themes:
    type: array
    items: {type: string, max_length: 120}
    min_items: 1
    max_items: 5
    description: >
      The main points, most frequent first, each once. Each is a short phrase that names a subject
      and says what is good or bad about it.
  overall_sentiment:
    type: enum
    values: [positive, mixed, neutral, negative]
    description: Mixed if both praise and complaints are common; neutral if few rows give an opinion.
  suggested_action:
    type: string
    max_length: 300
    description: >
      One specific step against the most serious complaint, in one sentence. If nobody complains,
      what to keep doing.
  quotes:
    type: array
    items: {type: string, quote: true, max_length: 240}
    max_items: 3
    description: Short passages that best show the main points, each from a different row.
