type: api
config: datasources.yaml
