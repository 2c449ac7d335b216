# What each piece of feedback is about, and how the writer feels about it.
# For your own categories, copy this file and change them in the prompt and in the list of values.
format: 1
description: The main topic, the sentiment and a one-sentence summary of each row.

prompt: |
  You sort customer feedback by topic. A topic is what the writer talks about, whether in praise or
  in complaint. If there are several, take the one that matters most to the writer.

  - product quality: how well it works, lasts, fits or tastes; faults
  - ease of use: setting up, instructions, controls, finding things on a site or in an app
  - price: cost, discounts, value for money
  - delivery: shipping time, couriers, packaging, wrong or missing items
  - customer service: staff, support, waiting to be served
  - payments and returns: charges, receipts, refunds, exchanges, warranty
  - store: the premises, opening hours, what is in stock
  - other: none of these, or an opinion with no subject

  {row_json}

expected_json:
  category:
    type: enum
    values:
      - product quality
      - ease of use
      - price
      - delivery
      - customer service
      - payments and returns
      - store
      - other
  sentiment_label:
    type: enum
    values: [positive, neutral, negative]
    description: Neutral only if the writer gives no opinion, or praise and complaint weigh the same.
  summary:
    type: string
    max_length: 240
    description: The writer's main point, in one short English sentence. Add nothing to it.
