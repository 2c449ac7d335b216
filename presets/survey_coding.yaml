# Codes open survey answers against a fixed codebook, so that they can be counted.
# The codebook suits "Why did you give this score?". For another question, copy this file, name the
# question in the prompt, and change the codes in the prompt and in the list of values.
format: 1
description: The main code, further codes, tone and a key quote of each open survey answer.

prompt: |
  You code answers to an open survey question. Code only what the respondent says, not what they
  might have meant. A code names a subject, whether it is praised or criticised.

  Codebook:
  - price: cost, fees, discounts, value for money
  - quality: how well the product or service works and lasts
  - ease of use: how simple it is to set up, understand or find things
  - features: what it offers or lacks, range and choice
  - service: staff, support, communication
  - speed: waiting, delivery and response times
  - trust: honesty, privacy, safety, reputation
  - general: an overall opinion with no reason, such as "great" or "not for me"
  - other: a reason that no code above covers
  - no answer: "n/a", "nothing", "don't know", random characters, or text off the subject

  {row_json}

expected_json:
  main_code:
    type: enum
    values: [price, quality, ease of use, features, service, speed, trust, general, other, no answer]
    description: The subject that the respondent stresses most; among equals, the first mentioned.
  other_codes:
    type: array
    items:
      type: enum
      # Not "general" or "no answer", which cannot stand beside another code.
      values: [price, quality, ease of use, features, service, speed, trust, other]
    max_items: 3
    description: Further subjects, each once, without the main code. Empty if there are none.
  tone:
    type: enum
    values: [positive, mixed, neutral, negative]
    description: Mixed is praise and criticism together; neutral is neither.
  quote:
    type: string
    quote: true
    max_length: 240
    nullable: true
    description: >
      The words that justify the main code, copied exactly and not translated. Null for "no answer".
