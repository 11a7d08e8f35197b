-- Drives `baton lsp` from Neovim's own client, and checks Vim's colours. tools/check-editors runs it.
local function check()
  vim.cmd("syntax on | edit tests/editors/colours.relay")
  for word, group in pairs({
    def = "relayKeyword", ["@nn.cell"] = "relayGlobal", float32 = "relayType", still = "relayBlockComment",
    ["nn.softmax"] = "relayOperator", axis = "relayAttribute", ["2.5e-3f"] = "relayNumber", ["a b"] = "relayVariable",
  }) do
    local place = vim.fn.searchpos("\\V" .. word, "ncew")
    local found = vim.fn.synIDattr(vim.fn.synID(place[1], place[2], 1), "name")
    assert(found == group, word .. " is " .. found)
  end

  local path = vim.fn.tempname() .. ".relay"
  local wide = "  /* 😀é */ let %y = %x + [1f, 2f];"
  vim.fn.writefile({ "def @main(%x: Tensor[(3), float32]) {\r", wide .. "\r", "  %y\r", "}\r" }, path)
  vim.cmd("edit " .. path)
  assert(vim.bo.fileformat == "dos" and vim.bo.filetype == "relay")
  local id = vim.lsp.start_client({ cmd = { "build/baton", "lsp" } })
  vim.lsp.buf_attach_client(0, id)
  local function problems(count)
    assert(vim.wait(30000, function() return #vim.diagnostic.get(0) == count end), "problems: not " .. count)
    return vim.diagnostic.get(0)
  end
  local problem = problems(1)[1]
  assert(problem.lnum == 1 and wide:sub(problem.col + 1, problem.end_col) == "+", vim.inspect(problem))
  vim.cmd("2s/2f/2f, 3f/")
  problems(0)

  local function ask(method, line, column)
    vim.api.nvim_win_set_cursor(0, { line, column })
    local parameters = vim.lsp.util.make_position_params()
    return vim.lsp.buf_request_sync(0, "textDocument/" .. method, parameters, 30000)[id].result
  end
  local binding = wide:find("%y", 1, true) - 1
  assert(ask("hover", 2, binding).contents.value:find("%y: Tensor[(3), float32]", 1, true))
  vim.lsp.util.jump_to_location(ask("definition", 3, 2), "utf-16")
  assert(vim.deep_equal(vim.api.nvim_win_get_cursor(0), { 2, binding }))
  assert(#ask("completion", 3, 3) == 2)
end

local is_right, fault = pcall(check)
io.stderr:write(is_right and "" or fault .. "\n")
vim.cmd(is_right and "qall!" or "cquit")
