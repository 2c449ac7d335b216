# Sorts incoming tickets: which team, how soon, and what the customer wants.
# Copy this file and put your own teams and deadlines in it.
format: 1
description: The topic, priority and request of each support ticket, and whether to escalate it.

prompt: |
  You triage customer support tickets. Go by what the ticket says has happened, and assume nothing
  that it does not say.

  Topics. If several fit, take the one that must be solved first.
  - billing: charges, invoices, prices, failed payments
  - refund or return: sending something back, cancelling, getting money back
  - delivery: a late, lost, damaged or wrong shipment
  - account: signing in, passwords, personal data, closing an account
  - technical fault: a product, site or app that does not work as it should
  - question: how to do something, or a request for information
  - feedback: praise, a complaint or an idea that asks for no fix
  - other: none of these, or not a support request

  Priority follows the harm done, not the tone. Capitals or the word "urgent" do not raise it.
  - urgent: someone's safety, a hijacked account, leaked data, money being lost now, or a full outage
  - high: the customer is blocked with no way round, was charged wrongly, or has a deadline close by
  - normal: a real problem that can wait a working day or two
  - low: a question, an idea or thanks

  {row_json}

expected_json:
  # Fields are answered in this order: stating the request first helps with the labels below.
  request:
    type: string
    max_length: 240
    description: What is wrong and what the customer wants, in one English sentence.
  topic:
    type: enum
    values: [billing, refund or return, delivery, account, technical fault, question, feedback, other]
  priority:
    type: enum
    values: [urgent, high, normal, low]
  escalate:
    type: boolean
    description: >
      True only if the ticket reports injury, fraud or leaked data, threatens legal action, a
      regulator or the press, or says that earlier requests went unanswered.
