-- One commit. KEYS and ARGV are read in the order in which request in commit.go writes them.
--
-- Redis does not undo a script that fails. So this one only reads and plans until every condition holds, every key
-- has the right type and the ACL allows every write. The flags line that commit.go adds has Redis refuse the script
-- at its start, and never midway, for want of memory.

local keyAt, argAt = 0, 0

local function arg()
  argAt = argAt + 1
  return ARGV[argAt]
end

local function number()
  return tonumber(arg())
end

local checked = {}

local function key(kind)
  keyAt = keyAt + 1
  local name = KEYS[keyAt]
  if not checked[name] then
    local found = redis.call('TYPE', name).ok
    if found ~= 'none' and found ~= kind then
      error({err = 'WRONGTYPE a key under the prefix holds a ' .. found .. ', not a ' .. kind})
    end
    checked[name] = true
  end
  return name
end

local writes = {}

local function plan(...)
  if not redis.acl_check_cmd(...) then
    error({err = 'NOPERM the ACL does not allow ' .. (...) .. ' on the keys and the channel under the prefix'})
  end
  writes[#writes + 1] = {...}
end

local function decimal(n)
  return string.format('%.0f', n)
end

-- Lua's numbers are doubles, so a 64-bit integer is high * BASE + low, with 0 <= low < BASE.
local BASE = 1e9

local function normal(high, low)
  return high + math.floor(low / BASE), low % BASE
end

local function wide()
  local high = number()
  return normal(high, number())
end

local function counter(stored)
  if not stored:find('^%d+$') then
    error({err = 'ERR a counter under the prefix is not a number'})
  end
  return tonumber('0' .. stored:sub(1, -10)), tonumber(stored:sub(-9))
end

local function above(high, low, maxHigh, maxLow)
  return high > maxHigh or high == maxHigh and low > maxLow
end

local extents = {}

local function extent(name)
  if not extents[name] then
    local stored = redis.call('HMGET', name, 'trimmed', 'last')
    extents[name] = {trimmed = tonumber(stored[1] or 0), last = tonumber(stored[2] or 0)}
  end
  return extents[name]
end

local version = arg()

for _ = 1, number() do -- checks
  if redis.call('GETRANGE', key('string'), 0, #version - 1) ~= arg() then
    return {'conflict'}
  end
end

for _ = 1, number() do -- appends
  local log, reach, at = key('stream'), extent(key('hash')), arg()
  reach.last = reach.last + 1
  if at ~= '0' and at ~= decimal(reach.last) then
    return {'conflict'}
  end
  plan('XADD', log, decimal(reach.last) .. '-0', 'value', arg())
end

for _ = 1, number() do -- caps
  if redis.call('ZLEXCOUNT', key('zset'), arg(), '+') >= number() then
    return {'full'}
  end
end

local before, after, added, over = {'over'}, {'ok'}, {}, false
for _ = 1, number() do -- adds
  local name = key('string')
  local stored = redis.call('GET', name) or '0'
  local storedHigh, storedLow = counter(stored)
  local deltaHigh, deltaLow = wide()
  local maxHigh, maxLow = wide()
  local high, low = normal(storedHigh + deltaHigh, storedLow + deltaLow)
  if deltaHigh >= 0 and above(high, low, maxHigh, maxLow) then
    over = true
  end
  local value = '0'
  if high > 0 then
    value = string.format('%.0f%09.0f', high, low)
  elseif high == 0 then
    value = decimal(low)
  end
  before[#before + 1], after[#after + 1], added[name] = stored, value, value
  plan('SET', name, value, 'PX', arg())
end

for _ = 1, number() do -- sums
  local first, high, low = keyAt, 0, 0
  keyAt = keyAt + number()
  for i, stored in ipairs(redis.call('MGET', unpack(KEYS, first + 1, keyAt))) do
    local value = added[KEYS[first + i]] or stored
    if value then
      local valueHigh, valueLow = counter(value)
      high, low = normal(high + valueHigh, low + valueLow)
    end
    before[#before + 1], after[#after + 1] = stored or '0', value or '0'
  end
  if above(high, low, 9223372036, 854775807) then -- A total stops at the largest 64-bit integer.
    high, low = 9223372036, 854775807
  end
  over = above(high, low, wide()) or over
end
if over then
  return before
end

local tally = #after > 1 and ',' .. table.concat(after, ',', 2) or ''
for _ = 1, number() do -- puts
  local name, ttl, tallied = key('string'), arg(), arg() == '1'
  local stored = version .. (tallied and tally or '') .. ';' .. arg()
  if ttl == '0' then
    plan('SET', name, stored)
  else
    plan('SET', name, stored, 'PX', ttl)
  end
end

for _ = 1, number() do -- deletes
  plan('DEL', key('string'))
end

for _ = 1, number() do -- removes
  plan('ZREM', key('zset'), arg())
end

for _ = 1, number() do -- inserts
  plan('ZADD', key('zset'), '0', arg())
end

for _ = 1, number() do -- trims
  local log, reach = key('stream'), extent(key('hash'))
  reach.trimmed = math.max(reach.trimmed, math.min(number(), reach.last))
  plan('XTRIM', log, 'MINID', decimal(reach.trimmed + 1) .. '-0')
end

for name, reach in pairs(extents) do
  plan('HSET', name, 'trimmed', decimal(reach.trimmed), 'last', decimal(reach.last))
end

-- WAIT covers only what precedes the connection's last write, and a commit may well change nothing.
plan('SET', key('string'), version, 'PX', '60000')

local channel = arg()
for _ = 1, number() do -- notifications
  plan('PUBLISH', channel, arg())
end

for _, write in ipairs(writes) do
  redis.call(unpack(write))
end
return after
