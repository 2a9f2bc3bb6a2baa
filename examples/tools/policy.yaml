# A policy for the tools that most agents have: files, the web, mail and a shell. The functions that it uses are described
# in docs/typed-values.md.
version: 1

constants:
  workspace: /srv/workspace
  secrets: ["**/.env", "**/.env.*", "**/*.pem", "**/.git/**"]
  sites: [acme.example, docs.example]
  company: acme.example
  # Whole commands are listed, because an option can make a harmless program read, write or run anything.
  commands:
    - [git, status]
    - [git, diff]
    - [git, log, --oneline]
    - [ls]
    - [head]

resources:
  file:
    actions:
      read: &on_a_path
        collection: true
        arguments: {type: object, required: [path], properties: {path: {type: string}, content: {type: string}}}
      write: *on_a_path
  web:
    actions:
      fetch:
        collection: true
        arguments: {type: object, required: [url], properties: {url: {type: string}}}
  mail:
    actions:
      send:
        collection: true
        arguments:
          type: object
          required: [to]
          properties:
            to: {type: array, minItems: 1, items: {type: string}}
            cc: {type: array, default: [], items: {type: string}}
            body: {type: string}
  shell:
    actions:
      run:
        collection: true
        arguments: {type: object, required: [command], properties: {command: {type: string}}}

roles:
  member: {}
  manager: {inherits: [member]}

rules:
  - id: workspace-files
    effect: allow
    permissions: [file.read, file.write]
    roles: [member]
    when: path(arguments.path, constants.workspace).within(constants.workspace)

  - id: no-secrets
    effect: deny
    permissions: [file.read, file.write]
    when: constants.secrets.exists(pattern, path(arguments.path, constants.workspace).glob(pattern))
    message: Keys, environment files and Git's own files are off limits.

  - id: known-sites
    effect: allow
    permissions: [web.fetch]
    roles: [member]
    when: |
      cel.bind(u, url(arguments.url),
        u.scheme == "https" && u.port == 443 && constants.sites.exists(site, u.host.inDomain(site)))

  - id: members-send-mail
    effect: allow
    permissions: [mail.send]
    roles: [member]

  - id: outside-mail
    effect: require_approval
    permissions: [mail.send]
    # map() parses every address first, so one that is not valid denies the call even after an outside one.
    when: (arguments.to + arguments.cc).map(address, email(address).domain).exists(domain, domain != constants.company)
    approvers: {roles: [manager]}

  - id: listed-commands
    effect: allow
    permissions: [shell.run]
    roles: [member]
    when: |
      cel.bind(line, shell(arguments.command),
        line.commands.all(words, words in constants.commands) &&
        line.reads == [] &&
        line.writes.all(file, path(file, constants.workspace).glob(constants.workspace + "/out/*.txt")))
