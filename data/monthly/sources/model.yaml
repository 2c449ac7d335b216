# For another endpoint, add base_url and api_key: ${NAME_OF_A_VARIABLE}
type: llm
