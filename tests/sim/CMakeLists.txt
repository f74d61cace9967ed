# sim runs the product's own library. sim_weakened has a copy in which a rule can be broken.
file(GLOB world CONFIGURE_DEPENDS world/*.c)
file(GLOB decisions CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ha/decide/*.c)

add_library(sim_world STATIC ${world})
target_link_libraries(sim_world PUBLIC gantry_common)

add_executable(sim main.c)
target_link_libraries(sim sim_world gantry_ha)

add_executable(sim_weakened weakened.c ${decisions})
target_compile_definitions(sim_weakened PRIVATE GANTRY_WEAKEN)
target_link_libraries(sim_weakened sim_world)

if(GANTRY_SANITIZE)
  add_test(NAME sim_seeds COMMAND sim --seeds 400)
else()
  add_test(NAME sim_seeds COMMAND sim --seeds 10000)
  # A winner that was tried out alone announces what only it had applied.
  add_test(NAME sim_seed_92274 COMMAND sim --from 92274 --seeds 1)
  # The source of a promotion is restored before it is copied.
  add_test(NAME sim_seed_115325 COMMAND sim --from 115325 --seeds 1)
  # A recovery chooses between a backup that was tried out and nodes that have restarted.
  add_test(NAME sim_seed_126639 COMMAND sim --from 126639 --seeds 1)
  add_test(NAME sim_weakened COMMAND sim_weakened)
endif()
add_dependencies(unit_tests sim sim_weakened)

file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  string(REGEX REPLACE "^test" sim name ${name})
  add_executable(${name} ${source} script.c)
  target_link_libraries(${name} sim_world gantry_ha PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name})
  add_dependencies(unit_tests ${name})
endforeach()

# The real store and broker, with the linker giving them simulated time and roles.
file(GLOB sources CONFIGURE_DEPENDS features/*.c)
# It has its own copies of the files whose rules consume/weaken.h can break, with lower limits.
set(consume ${PROJECT_SOURCE_DIR}/node/broker/consume)
add_executable(sim_features ${sources} ${consume}/reuse.c ${consume}/rewinds.c
               ${consume}/safe_offsets.c ${consume}/known_readers.c ${consume}/checked_readers.c)
target_compile_definitions(sim_features PRIVATE GANTRY_WEAKEN CHECKED_READERS_MAX=1024
                                                KNOWN_READERS_MAX=4096 REUSE_TOPICS_MAX=16)
target_link_libraries(sim_features gantry_node store_support)
foreach(call wall_ms steady_ms timer_new timer_once timer_every timer_stop timer_free replica_role
             replica_term replica_knows_time replica_has_room replica_may_append replica_watch store_load
             store_look_up replica_is_under_apache replica_is_stale fsync fdatasync syncfs
             replica_note_deletion forwarded_recall deletions_cover deletions_find_unfinished)
  target_link_options(sim_features PRIVATE -Wl,--wrap=${call})
endforeach()
add_test(NAME sim_features COMMAND sim_features)
if(GANTRY_SANITIZE)
  set_tests_properties(sim_features PROPERTIES ENVIRONMENT SIM_SEEDS=10)
else()
  # With the rule broken, a model must report this very fault.
  function(expect_fault rule fault)
    add_test(NAME sim_without_${rule} COMMAND sim_features)
    set_tests_properties(sim_without_${rule} PROPERTIES
                         ENVIRONMENT "SIM_WEAKEN=${rule};SIM_TEST=${tests};SIM_SEEDS=300"
                         PASS_REGULAR_EXPRESSION "${fault}")
  endfunction()
  set(tests guarantees*)
  expect_fault(forwarded_once "a forwarded send was stored twice")
  expect_fault(deleted_starts_clean "a message outlived its deletion")
  expect_fault(deletion_is_finished "a deletion was left half done")
  set(tests running_consumers*)
  foreach(rule log_reuse topic_reuse earlier_reuse old_connections_checked slaves_check_offsets
               commits_checked unconsumed_repeated deleted_queue_distrusted recoveries_remembered
               late_pushers_checked newcomers_checked unheard_checked_later
               old_offset_remembered jumps_checked stale_replicas_refer slaves_refer
               readers_checked_again late_jumps_checked strangers_checked)
    expect_fault(${rule} "a consumer skipped a message")
  endforeach()
  expect_fault(readers_remembered "skipped a message|sent back for nothing|a seek was undone")
  expect_fault(seeks "a seek was undone")
  # These need a restore that leaves no trace, so a scripted test must get a wrong offset.
  function(expect_wrong_offset rule tests)
    expect_fault(${rule} " != ")
  endfunction()
  expect_wrong_offset(heartbeat_awaited a_pull_consumer_that_ran_before*)
  expect_wrong_offset(unheard_vouches_for_nobody a_pull_before_the_heartbeat*)
  expect_wrong_offset(new_log_distrusted a_new_log_sends_back*)
endif()
add_dependencies(unit_tests sim_features)
