%% Runs cases on OTP's own supervisor, and writes one line of comma-separated events for each.
-module(reference).
-export([main/2, init/1, start_worker/1, worker/2]).

main(CasesFile, TracesFile) ->
    process_flag(trap_exit, true),
    ets:new(trace, [named_table, public, ordered_set]),
    ets:new(facts, [named_table, public]),
    ok = logger:add_primary_filter(trace, {fun on_log/2, none}),
    {ok, Cases} = file:consult(CasesFile),
    ok = file:write_file(TracesFile, [[lists:join(",", run(Case)), "\n"] || Case <- Cases]).

run({Tree, Blows}) ->
    ets:delete_all_objects(trace),
    ets:delete_all_objects(facts),
    {ok, Root} = supervisor:start_link(?MODULE, Tree),
    lists:foreach(fun(Blow) -> strike(Root, Blow) end, Blows),
    note("shutdown"),
    exit(Root, shutdown),
    receive {'EXIT', Root, shutdown} -> ok end,
    [Event || {_, Event} <- ets:tab2list(trace)].

strike(Root, {Path, How, Refusals}) ->
    case [Pid || {_, Pid} <- ets:lookup(facts, {pid, Path}), is_process_alive(Pid)] of
        [] ->
            ok;
        [Worker] ->
            note([atom_to_list(How), " ", Path]),
            ets:insert(facts, {{refusals, Path}, Refusals}),
            Monitor = monitor(process, Worker),
            case How of
                kill -> exit(Worker, kill);
                _ -> Worker ! {finish, How}
            end,
            receive {'DOWN', Monitor, _, _, _} -> ok end,
            settle(Root),
            ets:delete(facts, {refusals, Path})
    end.

%% A supervisor answers only between restarts, so the blow has been dealt with once none of them lists
%% a child that is dead or restarting.
settle(Root) ->
    case {catch at_rest(Root), is_process_alive(Root)} of
        {true, true} -> ok;
        {_, true} -> settle(Root);
        {_, false} -> note("exit")
    end.

at_rest(Supervisor) ->
    lists:all(
        fun
            ({_, undefined, _, _}) -> true;
            ({_, restarting, _, _}) -> false;
            ({_, Pid, worker, _}) -> is_process_alive(Pid);
            ({_, Pid, supervisor, _}) -> at_rest(Pid)
        end,
        supervisor:which_children(Supervisor)
    ).

init({supervisor, Path, _, {Strategy, Intensity, Period}, Children}) ->
    put(path, Path),
    Path =:= "/" orelse note(["supervise ", Path]),
    [ets:delete(facts, {refusals, element(2, Child)}) || Child <- Children],
    {ok, {#{strategy => Strategy, intensity => Intensity, period => Period}, lists:map(fun spec/1, Children)}}.

spec({worker, Path, Restart}) ->
    #{id => Path, restart => Restart, shutdown => infinity, start => {?MODULE, start_worker, [Path]}};
spec({supervisor, Path, Restart, _, _} = Tree) ->
    #{id => Path, restart => Restart, type => supervisor, start => {supervisor, start_link, [?MODULE, Tree]}}.

start_worker(Path) ->
    note(["start ", Path]),
    case ets:update_counter(facts, {refusals, Path}, -1, {none, 0}) >= 0 of
        true ->
            note(["refused ", Path]),
            {error, refused};
        false ->
            proc_lib:start_link(?MODULE, worker, [self(), Path])
    end.

worker(Supervisor, Path) ->
    process_flag(trap_exit, true),
    ets:insert(facts, {{pid, Path}, self()}),
    note(["ready ", Path]),
    proc_lib:init_ack({ok, self()}),
    receive
        {finish, Reason} ->
            exit(Reason);
        {'EXIT', Supervisor, shutdown} ->
            note(["stop ", Path]),
            note(["gone ", Path]),
            exit(shutdown)
    end.

%% A filter runs in the process that logs, so this is noted at the moment that the supervisor gives up.
on_log(#{msg := {report, #{label := {supervisor, shutdown}}}}, _) ->
    note(["give up ", get(path)]),
    stop;
on_log(_, _) ->
    stop.

note(Event) ->
    ets:insert(trace, {erlang:unique_integer([monotonic]), Event}).
