fixtures:
  - &ana {id: ana, roles: [member]}

tests:
  - name: a file in the workspace
    request: {subject: *ana, permission: file.read, arguments: {path: "src/../README.md"}}
    expect: {outcome: granted}
  - name: a path that climbs out
    request: {subject: *ana, permission: file.read, arguments: {path: "/srv/workspace/../other/a"}}
    expect: {outcome: denied, reason: condition_false}
  - name: a folder whose name only starts the same
    request: {subject: *ana, permission: file.write, arguments: {path: "/srv/workspace-old/a"}}
    expect: {outcome: denied, reason: condition_false}
  - name: a secret
    request: {subject: *ana, permission: file.read, arguments: {path: "app/.env"}}
    expect: {outcome: denied, reason: deny_rule}
  - name: a secret in other letters
    request: {subject: *ana, permission: file.read, arguments: {path: "app/.ENV"}}
    expect: {outcome: denied, reason: condition_error}
  - name: a home folder
    request: {subject: *ana, permission: file.read, arguments: {path: "~/.ssh/config"}}
    expect: {outcome: denied, reason: condition_error}
  - name: a known site
    request: {subject: *ana, permission: web.fetch, arguments: {url: "https://Wiki.acme.example/a%20b?q=1"}}
    expect: {outcome: granted}
  - name: a longer host
    request: {subject: *ana, permission: web.fetch, arguments: {url: "https://acme.example.other.example/"}}
    expect: {outcome: denied, reason: condition_false}
  - name: a known site as the user name
    request: {subject: *ana, permission: web.fetch, arguments: {url: "https://acme.example@other.example/"}}
    expect: {outcome: denied, reason: condition_error}
  - name: mail to a colleague
    request: {subject: *ana, permission: mail.send, arguments: {to: ["bo@ACME.example"]}}
    expect: {outcome: granted}
  - name: a copy to someone outside
    request: {subject: *ana, permission: mail.send, arguments: {to: ["bo@acme.example"], cc: ["cy@other.example"]}}
    expect: {outcome: approval_required}
  - name: two addresses in one string
    request: {subject: *ana, permission: mail.send, arguments: {to: ["cy@other.example,bo@acme.example"]}}
    expect: {outcome: denied, reason: condition_error}
  - name: listed commands
    request: {subject: *ana, permission: shell.run, arguments: {command: "git status && git diff 2>&1 | head > out/diff.txt"}}
    expect: {outcome: granted}
  - name: a second command that is not listed
    request: {subject: *ana, permission: shell.run, arguments: {command: "ls; touch a"}}
    expect: {outcome: denied, reason: condition_false}
  - name: a write to another place
    request: {subject: *ana, permission: shell.run, arguments: {command: "ls > .git/config"}}
    expect: {outcome: denied, reason: condition_false}
  - name: a read through a redirection
    request: {subject: *ana, permission: shell.run, arguments: {command: "head < .env"}}
    expect: {outcome: denied, reason: condition_false}
  - name: a substitution
    request: {subject: *ana, permission: shell.run, arguments: {command: "ls $(touch a)"}}
    expect: {outcome: denied, reason: condition_error}
