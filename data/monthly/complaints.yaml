format: 1
description: How a customer feels, and about what.

prompt: |
  You judge the sentiment of a shop's customer reviews, and say what each is mainly about.

  {row_json}

expected_json:
  sentiment_label:
    type: enum
    values: [positive, neutral, negative]
  topic:
    type: enum
    values: [product, delivery, staff, price]
