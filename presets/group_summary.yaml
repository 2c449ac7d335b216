# One answer for a whole group of rows, such as a product, a store or a month. Use with group_by.
format: 1
description: The themes, the overall sentiment and a suggested action for each group of rows.
for_groups: true

prompt: |
  You summarise a set of customer feedback for the manager who can act on it.

  {row_json}

expected_json:
  themes:
    type: array
    items: {type: string, max_length: 80}
    min_items: 1
    max_items: 5
  overall_sentiment:
    type: enum
    values: [positive, mixed, neutral, negative]
  suggested_action:
    type: string
    max_length: 240
