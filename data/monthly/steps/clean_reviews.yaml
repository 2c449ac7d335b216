description: Store names for codes, ISO dates, and text without markup.
source: transforms
source_function: apply
query:
  target_data: fetched
  transforms:
    - {type: mapreplace, key: shop, map_file: stores.json}
    - {type: date, key: posted, time_layout_before: 02/01/2006, time_layout_after: 2006-01-02}
    - {type: replace, key: body, old: <br>, new: " ", stage: after_parser}
