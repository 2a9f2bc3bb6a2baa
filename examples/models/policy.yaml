# A model allowlist and a daily token budget. Ask for model.invoke with the most tokens that the call can use, then call
# ReportOutcome with {"daily-tokens": the tokens that it did use}.
version: 1

resources:
  model:
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string}
    actions:
      invoke:
        description: Send a prompt to a model
        arguments:
          type: object
          required: [promptTokens, maxOutputTokens]
          properties:
            promptTokens: {type: integer, minimum: 1}
            maxOutputTokens: {type: integer, minimum: 1}

roles:
  member: {}
  researcher: {inherits: [member]}

rules:
  - id: everyday-models
    effect: allow
    permissions: [model.invoke]
    roles: [member]
    when: data.id in ["small", "medium"]

  - id: research-models
    effect: allow
    permissions: [model.invoke]
    roles: [researcher]
    when: data.id == "large"

  # One counter for a person and all the agents that work for them.
  - id: daily-tokens
    effect: limit
    permissions: [model.invoke]
    max: 100000
    cost: arguments.promptTokens + arguments.maxOutputTokens
    per: [subject]
    resets: day
    adjustable: true # Tokens that were not used are given back.
    message: This would pass today's token budget.
