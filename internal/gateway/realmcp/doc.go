// Package realmcp holds only tests. They put the MCP servers that people run behind a real gateway, and call them with
// the official TypeScript and Python clients. `make real-mcp sdks browser` installs what they need.
package realmcp
