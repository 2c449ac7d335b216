description: Each review's sentiment and topic.
source: model
source_function: analyze
input_parameters:
  model:
    type: string
    max_length: 200
    required: true
    default: local
    description: Such as gpt-4.1-mini; local is the embedded one
query:
  target_data: reviews
  preset: complaints.yaml
  columns: [text]
  passthrough: [id, date, store, text]
  model: "%(model)s"
