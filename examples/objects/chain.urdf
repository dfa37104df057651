<robot name="chain">
  <!-- Three bars on free hinges: something to push that is not rigid. -->
  <material name="orange"><color rgba="0.9 0.45 0.1 1"/></material>
  <link name="middle">
    <inertial><origin xyz="0 0 0"/><mass value="0.02"/><inertia ixx="1e-6" iyy="3e-6" izz="3e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0"/><geometry><box size="0.038 0.016 0.016"/></geometry><material name="orange"/></visual>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.038 0.016 0.016"/></geometry></collision>
  </link>
  <link name="left">
    <inertial><origin xyz="-0.019 0 0"/><mass value="0.02"/><inertia ixx="1e-6" iyy="3e-6" izz="3e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="-0.019 0 0"/><geometry><box size="0.038 0.016 0.016"/></geometry><material name="orange"/></visual>
    <collision><origin xyz="-0.019 0 0"/><geometry><box size="0.038 0.016 0.016"/></geometry></collision>
  </link>
  <joint name="to-left" type="revolute">
    <parent link="middle"/><child link="left"/><origin xyz="-0.019 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-1.5" upper="1.5" effort="1" velocity="10"/>
  </joint>
  <link name="right">
    <inertial><origin xyz="0.019 0 0"/><mass value="0.02"/><inertia ixx="1e-6" iyy="3e-6" izz="3e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.019 0 0"/><geometry><box size="0.038 0.016 0.016"/></geometry><material name="orange"/></visual>
    <collision><origin xyz="0.019 0 0"/><geometry><box size="0.038 0.016 0.016"/></geometry></collision>
  </link>
  <joint name="to-right" type="revolute">
    <parent link="middle"/><child link="right"/><origin xyz="0.019 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-1.5" upper="1.5" effort="1" velocity="10"/>
  </joint>
</robot>
