# Reads all the reviews of one shop together, for signs of fraud by staff. Use with group_by.
# An answer is a lead for a person to check, not proof; fraud_review shows which reviews to read.
# fraud_by_store_ru is the same in Russian.
format: 1
description: The explicit cases of staff fraud in each shop's reviews, the schemes and the risk.
for_groups: true

prompt: |
  You examine the customer reviews of one shop for signs of fraud by staff. Fraud is an employee's
  deliberate deceit or abuse of their position for gain, at the cost of the customer or the shop.

  Schemes:
  - payment bypassing the till: money sent to an employee's own card or phone, or cash taken
    without the sale being rung up
  - extortion: an unofficial payment or gift demanded for what the customer is entitled to
  - personal discounts: a discount in a private deal, or a staff or loyalty card misused for gain
  - faked returns: a return or refund recorded that did not happen, or refund money kept
  - swapped goods: a used, fake or cheaper item knowingly handed over in place of the one paid for
  - other: any other deliberate deceit, such as short-changing or slipping extras into the bill

  An explicit case is a review that describes a specific act of this kind, even if its writer is
  pleased. Count each such review once. Rudeness, queues, poor quality, high prices, a refused
  return, an honest mistake or an official promotion is not fraud, nor is a word such as "scam" with
  no act described.

  Risk levels:
  - high: two or more explicit cases, or one that describes a regular practice
  - medium: one explicit case
  - low: no explicit case, but specific suspicions or hearsay
  - none: no sign of fraud, however bad the reviews are otherwise

  {row_json}

expected_json:
  explicit_cases:
    type: integer
    min: 0
    # A shop with too many reviews for one request is read in parts. Rowsight adds up their counts.
    merge: sum
    description: How many reviews are explicit cases.
  schemes:
    type: array
    items:
      type: enum
      values:
        - payment bypassing the till
        - extortion
        - personal discounts
        - faked returns
        - swapped goods
        - other
    max_items: 6
    description: The schemes in the explicit cases, each once, most frequent first. Empty if none.
  risk_level:
    type: enum
    values: [none, low, medium, high]
  description:
    type: string
    max_length: 600
    description: >
      In up to three English sentences, what customers allege and what to check first, or that no
      review points to fraud. Report claims as claims, and add nothing.
