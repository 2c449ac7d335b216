# Finds the shop reviews that report fraud by staff. An answer is a lead for a person to check,
# not proof: it says what a customer alleges. Use a capable model; small ones miss the distinctions.
# fraud_review_ru is the same in Russian.
format: 1
description: Whether each shop review reports staff fraud, of what kind, and how surely.

prompt: |
  You screen customer reviews of shops for signs of fraud by staff. Fraud is an employee's
  deliberate deceit or abuse of their position for gain, at the cost of the customer or the shop.

  Kinds of violation:
  - payment bypassing the till: money sent to an employee's own card or phone, or cash taken
    without the sale being rung up
  - extortion: an unofficial payment or gift demanded for what the customer is entitled to
  - personal discounts: a discount in a private deal, or a staff or loyalty card misused for gain
  - faked returns: a return or refund recorded that did not happen, or refund money kept
  - swapped goods: a used, fake or cheaper item knowingly handed over in place of the one paid for
  - other: any other deliberate deceit, such as short-changing or slipping extras into the bill

  Rules:
  - Choose fraud only if the review describes a specific act. Words such as "scam" or "thieves"
    with no such act are not enough.
  - Rudeness, queues, poor quality, high prices, a refused return or an honest mistake alone is not
    fraud. Nor is an official promotion.
  - A pleased customer can still describe fraud, such as a better price for paying the seller
    directly. Fraud outranks every other category, whatever the tone or the rating.
  - Otherwise choose poor service for complaints about staff or the way the shop is run, faulty
    goods for complaints about the product, positive for praise, and neutral for the rest.
  - The violation type is "none" exactly when the category is not fraud.

  {row_json}

expected_json:
  category:
    type: enum
    values: [fraud, poor service, faulty goods, positive, neutral]
  violation_type:
    type: enum
    values:
      - none
      - payment bypassing the till
      - extortion
      - personal discounts
      - faked returns
      - swapped goods
      - other
    description: If there are several, the most serious.
  # The model's own opinion, good for sorting. It is not a measured probability.
  confidence:
    type: number
    min: 0
    max: 1
    description: >
      How sure you are of the category: 0.9 or more if the review says it outright, about 0.7 if it
      clearly implies it, 0.5 or less if another reading is as likely.
  description:
    type: string
    max_length: 240
    description: >
      What the customer says happened, in one short English sentence. Report it as their claim, and
      add nothing.
