# Turns free text into columns. Also an example to copy from: it has a date, a list, an object
# (which becomes the columns amount.value and amount.currency) and fields that may be null.
format: 1
description: The order number, date, products, amount and request that each message mentions.

# Every field can be null or empty. A model with no way to say "unknown" invents a value.
prompt: |
  You extract facts from customer messages. Take only what the data states. Where it does not state
  something, answer null or an empty list: a gap is useful, and a guess does harm. Copy names and
  numbers as they are written.

  {row_json}

expected_json:
  order_number:
    type: string
    max_length: 60
    nullable: true
    description: The number of the order, invoice or booking, with any letters and leading zeros.
  purchase_date:
    type: date
    nullable: true
    description: >
      The day of the purchase. Null unless the data settles its day, month and year: "last week"
      does not, nor does 03/04/2025, which can be read in two ways.
  products:
    type: array
    items: {type: string, max_length: 80}
    max_items: 10
    description: The products or services that the message is about, each once.
  amount:
    type: object
    nullable: true
    description: The sum paid or in dispute. Null if no sum is named.
    properties:
      value:
        type: number
        min: 0
      currency:
        type: string
        max_length: 20
        nullable: true
        description: The sign, code or word, as written.
  request:
    type: enum
    values: [refund, replacement, repair, cancellation, information, other]
    nullable: true
    description: What the writer asks for. Null if they ask for nothing.
